"""A module for each stage of hotels/dvc.yaml."""

"""The parts of the report on choice models. Each adds its conclusions, cautions and sections to a page."""

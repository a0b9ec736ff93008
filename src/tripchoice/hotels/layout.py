"""The columns of Expedia's train.csv and test.csv."""

TIMES = ("date_time", "srch_ci", "srch_co")
DISTANCE = "orig_destination_distance"
USER, DESTINATION, MARKET, COUNTRY = (
    "user_id",
    "srch_destination_id",
    "hotel_market",
    "hotel_country",
)
BOOKED, CLUSTER = "is_booking", "hotel_cluster"

SEARCH_COLUMNS = (
    "date_time",
    "site_name",
    "posa_continent",
    "user_location_country",
    "user_location_region",
    "user_location_city",
    DISTANCE,
    USER,
    "is_mobile",
    "is_package",
    "channel",
    "srch_ci",
    "srch_co",
    "srch_adults_cnt",
    "srch_children_cnt",
    "srch_rm_cnt",
    DESTINATION,
    "srch_destination_type_id",
    "hotel_continent",
    COUNTRY,
    MARKET,
)
OUTCOMES = (BOOKED, CLUSTER)
FLAGS = (BOOKED, "is_mobile", "is_package")
REQUIRED = (DESTINATION, MARKET, COUNTRY)
CODES = tuple(name for name in SEARCH_COLUMNS if name not in (*TIMES, DISTANCE))
"""Ids, flags and counts: whole numbers from 0."""

-- Why a row of the searches is rejected, if it is. The reason never quotes a value.
CASE
    WHEN unread IS NOT NULL THEN unread
    WHEN search_id IS NULL THEN 'search_id is missing'
    WHEN offer_id IS NULL THEN 'offer_id is missing'
    WHEN searched_at IS NULL AND {needs_time} THEN 'searched_at is missing'
    WHEN office IS NULL AND {needs_office} THEN 'office is missing'
    WHEN origin IS NULL OR length(origin) <> 3 THEN 'origin is not a three-letter code'
    WHEN destination IS NULL OR length(destination) <> 3 THEN 'destination is not a three-letter code'
    WHEN outbound_departure IS NULL THEN 'outbound_departure is missing'
    WHEN outbound_arrival IS NULL THEN 'outbound_arrival is missing'
    WHEN inbound_departure IS NULL AND (inbound_arrival IS NOT NULL OR inbound_flights IS NOT NULL)
        THEN 'inbound_departure is missing'
    WHEN inbound_arrival IS NULL AND inbound_departure IS NOT NULL THEN 'inbound_arrival is missing'
    WHEN price < 0 OR price > 1e15 THEN 'price is negative or infinite'
    WHEN length(currency) <> 3 THEN 'currency is not a three-letter code'
END

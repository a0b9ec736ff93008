-- Why a row of the bookings is rejected, if it is. A cancellation needs only its booking, time and passengers.
CASE
    WHEN unread IS NOT NULL THEN unread
    WHEN booking_id IS NULL THEN 'booking_id is missing'
    WHEN booked_at IS NULL THEN 'booked_at is missing'
    WHEN passengers IS NULL THEN 'passengers is missing'
    WHEN CASE WHEN abs(passengers) < 1e6 THEN passengers <> floor(passengers) ELSE true END
        THEN 'passengers is not a whole number'
    WHEN passengers < 0 THEN NULL
    WHEN office IS NULL AND {needs_office} THEN 'office is missing'
    WHEN origin IS NULL OR length(origin) <> 3 THEN 'origin is not a three-letter code'
    WHEN destination IS NULL OR length(destination) <> 3 THEN 'destination is not a three-letter code'
    WHEN outbound_departure IS NULL THEN 'outbound_departure is missing'
    WHEN inbound_departure IS NULL AND inbound_flights IS NOT NULL THEN 'inbound_departure is missing'
    WHEN price < 0 OR price > 1e15 THEN 'price is negative or infinite'
    WHEN length(currency) <> 3 THEN 'currency is not a three-letter code'
END

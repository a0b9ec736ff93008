-- Why a row of the searches is rejected, if it is. `unread` has what gate.py found wrong with the offer.
CASE
    WHEN unread IS NOT NULL THEN unread
    WHEN search_id IS NULL THEN 'search_id is missing'
    WHEN offer_id IS NULL THEN 'offer_id is missing'
    WHEN searched_at IS NULL AND {needs_time} THEN 'searched_at is missing'
    WHEN office IS NULL AND {needs_office} THEN 'office is missing'
END

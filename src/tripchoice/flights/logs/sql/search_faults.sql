-- Why a row of the searches is rejected, if it is. `unread` has what gate.py found wrong with the offer.
CASE
    WHEN unread IS NOT NULL THEN unread
    {blanks}
END

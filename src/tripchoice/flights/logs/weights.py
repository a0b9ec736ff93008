"""The weights of evidence that the SQL uses, each under its name in lower case.

Most are likelihood ratios: how much likelier a fact is if the offer was the one booked. They were set on simulated
logs (seeds 1 and 7). None says which offers travellers prefer, as that is what the models are to learn.
"""

WEIGHTS = {
    # Flights of one direction, against the very same numbers.
    # Another number on every leg at the same minute is a codeshare, as a few bookings in a hundred are.
    "codeshare": 5e-2,
    # The first or the last flight is the same, so only a part is shared.
    "partial_codeshare": 1e-1,
    # Other numbers are next to no evidence for a codeshare when only the date agrees.
    "codeshare_by_date": 1e-4,
    # A booking that names a carrier alone may name that of a later leg.
    "carrier_of_later_leg": 2e-1,
    "other_carrier_by_date": 2e-3,
    # A route lists its stops less reliably than flight numbers do, so other legs do not quite rule an offer out.
    "other_legs_by_route": 1e-4,
    # A route with a connection may name only the main one, so a journey with more is nearly as likely.
    "route_omits_a_stop": 8e-1,
    # Of a booking that has only dates. Some systems estimate the arrival, and so may miss a day.
    "other_arrival_date": 2e-2,
    # Few of the journeys that leave together also land together.
    "same_arrival": 2e1,
    # Agents do change the airport within a city, but seldom.
    "other_airport": 2e-2,
    # A flight at midnight looks like a bare date, and is then the one minute in a thousand that fits.
    "leaves_at_midnight": 1e3,
    #
    # Prices, against a booking that has none.
    "same_fare": 1e2,
    # Fares are the same when they differ by less than a cent, rounding allowed for.
    "fare_rounding": 6e-3,
    "changed_fare": 4e-1,
    # A fare that changes between search and booking does so by about 6%.
    "fare_change": 6e-2,
    # A converted fare is never the same to the cent, but is within a thousandth if the rate is right.
    "converted_fare": 3e1,
    "rate_error": 1e-3,
    #
    # The density of the delay from search to booking, per hour.
    # Most bookings follow within minutes: the density starts at its peak, and falls to a quarter in half an hour.
    "prompt_density": 2e0,
    "prompt_minutes": 3e1,
    # The few that wait for an approval are spread over the next day.
    "late_density": 3e-3,
    # The search's clock ran a little ahead.
    "skewed_density": 2e-3,
    # With no time of booking, every hour of its day is as likely as another.
    "day_density": 4e-2,
    # A search before that day loses half of its density in its first 20 minutes.
    "eve_minutes": 2e1,
    # After that day, a search fits only if the office dates its bookings by a clock behind UTC.
    "morrow_density": 2e-4,
    #
    # Searches that compete for a booking.
    # A traveller who searched again within the hour books from the later search.
    "searched_again": 6e-2,
    "searched_again_seconds": 36e2,
    # Hours later, the later search may be someone else's.
    "searched_again_later": 4e-1,
    # A later search is no repeat if it fits this many times worse.
    "repeat_fit_ratio": 1e3,
    # Within a search, an offer that fits this many times worse than the best gets no share of the booking.
    "share_fit_ratio": 1e1,
    # A search seldom leads to two bookings. This much of its odds is left when another booking surely claims it.
    "claimed_search": 2e-2,
    # Weaker candidates than these could not change the outcome.
    "most_candidates": 2e1,
    #
    # The chance that a booking without a logged search fits some search all the same.
    # Unlogged bookings of one trip, per hour, for each search that the office makes on that route in a day.
    "coincidence": 3e-6,
    # Even a route without other searches is given the traffic of this many.
    "least_traffic": 2e1,
    # A one-way trip has only one date to fit.
    "one_way_coincidence": 12e0,
    # An unlogged booking seldom leaves at an offer's minute on other flights, so coincidence falls with the
    # flights' agreement, though three times less, and no further than for a codeshare in both directions.
    "coincidence_per_agreement": 3e0,
    "least_agreement": 25e-4,
    #
    # Telling travellers from robots, within a UTC day. These are limits on what people do, and were not tuned.
    # Nobody repeats one search more often than this.
    "most_repeats": 1e1,
    # A monitor keeps time: most of its pauses are within this ratio of the one before. Of random ones, a fifth are.
    "beat_ratio": 15e-1,
    "on_beat_share": 6e-1,
    # A scraper moves on through the calendar, by a week at most, within a minute, and more often than anyone clicks.
    "sweep_step": 6048e2,
    "sweep_pause": 6e1,
    "longest_sweep": 12e0,
    # A busy id with fewer bookings than one in so many searches has them by coincidence.
    "searches_per_booking": 1e3,
    # Where so many bookings were to be expected, having none is no bad luck.
    "missed_bookings": 1e1,
}

add_part(timeline SOURCES flow_track.cpp rate_bins.cpp recorder.cpp soak_totals.cpp USES node)

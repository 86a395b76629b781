"""Stand-ins for what the prolog and epilog meet on an A3 node: its hardware, Docker and the metadata server."""

add_part(client SOURCES commands.cpp job_owner.cpp USES base)

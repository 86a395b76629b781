add_part(report
  SOURCES assemble.cpp blame.cpp csv.cpp figures.cpp json_read.cpp json_stream.cpp json_write.cpp moved_counters.cpp
          output.cpp prometheus.cpp rail_spread.cpp remarks.cpp report.cpp result_tables.cpp table.cpp terminal.cpp
          terminal_matrix.cpp wording.cpp
  USES plan node)

add_part(report
  SOURCES assemble.cpp blame.cpp comparison.cpp comparison_output.cpp csv.cpp event_reasons.cpp figures.cpp json_read.cpp json_stream.cpp
          json_write.cpp moved_counters.cpp output.cpp prometheus.cpp rail_spread.cpp remarks.cpp report.cpp
          result_tables.cpp table.cpp terminal.cpp terminal_matrix.cpp wording.cpp
          assessment.cpp conclusions.cpp inventory_reasons.cpp path_reasons.cpp replay.cpp result_reasons.cpp
          run_notes.cpp nic_summary.cpp history/reading.cpp history/rendering.cpp history/trend.cpp
          export/file_lock.cpp export/healthy_nics.cpp export/mooncake_records.cpp export/mooncake_settings.cpp
          export/mooncake_topology.cpp export/nccl_lines.cpp
          html/axis.cpp html/heat_cell.cpp html/latency_charts.cpp html/markup.cpp html/matrix_heat_map.cpp
          html/node_heat_map.cpp html/page.cpp html/sweep_curves.cpp html/switch_picture.cpp
          html/timeline.cpp figure_unit.cpp json_cursor.cpp report_text.cpp soak_summary.cpp yardsticks.cpp
  USES plan node)

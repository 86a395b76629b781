add_part(report
  SOURCES assemble.cpp assessment.cpp blame.cpp comparison.cpp comparison_output.cpp conclusions.cpp csv.cpp
          event_reasons.cpp figure_unit.cpp figures.cpp inventory_reasons.cpp json_cursor.cpp json_read.cpp
          json_stream.cpp json_write.cpp moved_counters.cpp nic_summary.cpp output.cpp path_reasons.cpp prometheus.cpp
          rail_spread.cpp remarks.cpp replay.cpp report.cpp report_text.cpp result_reasons.cpp result_tables.cpp
          run_notes.cpp soak_summary.cpp fabric_document.cpp terminal.cpp terminal_matrix.cpp wording.cpp yardsticks.cpp
          history/reading.cpp history/rendering.cpp history/trend.cpp
          export/file_lock.cpp export/healthy_nics.cpp export/mooncake_records.cpp export/mooncake_settings.cpp
          export/mooncake_topology.cpp export/nccl_lines.cpp
          html/axis.cpp html/heat_cell.cpp html/latency_charts.cpp html/markup.cpp html/matrix_heat_map.cpp
          html/node_heat_map.cpp html/page.cpp html/sweep_curves.cpp html/switch_picture.cpp html/timeline.cpp
  USES cabling plan node)

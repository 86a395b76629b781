add_part(report
  SOURCES clock.cpp comparison.cpp comparison_output.cpp csv.cpp fabric_document.cpp figure_unit.cpp figures.cpp
          moved_counters.cpp nccl_tables.cpp nic_summary.cpp output.cpp prometheus.cpp rail_spread.cpp remarks.cpp result_tables.cpp
          soak_summary.cpp standing.cpp terminal.cpp terminal_matrix.cpp wording.cpp yardsticks.cpp
          document/read.cpp document/report_text.cpp document/upgrade.cpp document/write.cpp
          reasons/events.cpp reasons/findings.cpp reasons/inventories.cpp reasons/paths.cpp reasons/results.cpp
          reasons/run_notes.cpp reasons/differences.cpp reasons/nccl.cpp reasons/words.cpp
          history/reading.cpp history/rendering.cpp history/trend.cpp
          export/file_lock.cpp export/healthy_nics.cpp export/mooncake_records.cpp export/mooncake_settings.cpp
          export/mooncake_topology.cpp export/nccl_lines.cpp
          html/axis.cpp html/heat_cell.cpp html/latency_charts.cpp html/markup.cpp html/matrix_heat_map.cpp
          html/node_heat_map.cpp html/page.cpp html/sweep_curves.cpp html/switch_picture.cpp html/timeline.cpp
          html/inventory.cpp html/shading.cpp
  USES cabling fabric node
  LINKS options)

add_part(bench
  SOURCES end.cpp flow_sampler.cpp latency_histogram.cpp latency_sampler.cpp pattern.cpp rate_estimator.cpp
          send_window.cpp sweep.cpp tcp_bandwidth.cpp tcp_sweep.cpp tcp_tests.cpp verbs_bandwidth.cpp verbs_latency.cpp
          verbs_sweep.cpp verbs_verify.cpp waiter.cpp
  USES transport)

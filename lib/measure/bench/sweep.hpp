#pragma once

#include <functional>

#include "bench/end.hpp"
#include "transport/trace.hpp"

// A sweep opens many flows between two NICs and loads them in turn, so that they never meet each other.
namespace rdma_probe::bench {

// Fills in the outcome's flows from the link's labels.
void list_flows(const End& end, const std::function<bool(std::size_t flow)>& opened);

// The client's part: a burst on each flow, and then more on the worst, by turns with the best. They keep their queue
// pairs or streams throughout, so each stays on its path whatever the switches choose that by.
void load_flows(std::vector<FlowResult>& flows, const Sweep& sweep, const std::function<Burst(std::size_t flow)>& burst,
                const std::function<double()>& elapsed_s);
// The worst first, and then enough good ones to clear the healthy cables.
std::vector<std::uint16_t> flows_to_trace(const std::vector<FlowResult>& flows, const Sweep& sweep);

// Both ends call these: the first once the client has loaded the flows, and the second once their ports are free.
std::vector<std::uint16_t> agree_on_flows_to_trace(const End& end);
void trace_flows(const End& end, const std::string& peer_ip, const std::vector<std::uint16_t>& chosen,
                 const std::function<transport::Tracer::Flow(std::uint16_t label)>& flow_of);

void sweep_tcp(const End& end);
void sweep_verbs(const End& end);

}  // namespace rdma_probe::bench

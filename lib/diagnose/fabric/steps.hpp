#pragma once

#include "fabric/fabric.hpp"

// The steps that build a Fabric, in order.
namespace rdma_probe::fabric {

// Chooses between RDMA and TCP, and fills in the ports that the settings allow, ready or not.
void select_ports(Fabric& fabric);
// Leaves out what NCCL_IB_HCA does, and unless it names them, management-only ports and spare virtual functions.
void keep_job_ports(Fabric& fabric);
// Puts each port on a rail with its counterparts on the other nodes, by subnet, link type, rate and PCI position.
// A port that is not ready joins one only where it fills its node's gap there. Where nodes have GPUs and the user named
// no NIC, only the rails of the fastest class nearest the GPUs are kept.
void lay_out_rails(Fabric& fabric);
// Sorts the live ports of each rail by model and line rate. One that trained lower stays with its counterparts.
void form_peer_groups(Fabric& fabric);

}  // namespace rdma_probe::fabric

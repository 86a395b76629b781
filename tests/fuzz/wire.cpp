#include "protocol/wire.hpp"

#include <cstdlib>

#include "protocol/agent_settings.hpp"
#include "target.hpp"
#include "transport/connection.hpp"

namespace {

using namespace rdma_probe;
using namespace rdma_probe::protocol;
using namespace rdma_probe::transport;

template <class Message>
void decode_and_encode(std::string_view payload) {
  try {
    const std::string bytes = encode(decode<Message>(payload));
    if (encode(decode<Message>(bytes)) != bytes) std::abort();
  } catch (const DecodeError&) {
    return;
  }
}

void decode_as_everything(std::string_view payload) {
  decode_and_encode<Hello>(payload);
  decode_and_encode<Outcome>(payload);
  decode_and_encode<Task>(payload);
  decode_and_encode<AgentSettings>(payload);
  decode_and_encode<QpInfo>(payload);
}

}  // namespace

void fuzz(std::string_view input) {
  decode_as_everything(input);
  if (const auto line = take_line(input)) parse_greeting(*line);
  while (const auto frame = take_frame(input)) decode_as_everything(frame->payload);
}

#include "srun_arguments.hpp"

#include "base/text.hpp"
#include "support/catch.hpp"

namespace rdma_probe::plugin {
namespace {

std::string excluding_n9(std::string_view line) { return join(with_nodes_excluded(split(line, " "), "n9"), " "); }

TEST_CASE("unused nodes are added to the user's own exclusion, however it is written") {
  CHECK(excluding_n9("srun app") == "srun --exclude=n9 app");
  CHECK(excluding_n9("srun -x n1 app") == "srun -x n1,n9 app");
  CHECK(excluding_n9("srun -lxn1 app") == "srun -lxn1,n9 app");
  CHECK(excluding_n9("srun --exclude n1 app") == "srun --exclude n1,n9 app");
  CHECK(excluding_n9("srun --exclude=n1 app") == "srun --exclude=n1,n9 app");
  CHECK(excluding_n9("srun --exclude= app") == "srun --exclude=n9 app");
  CHECK(excluding_n9("srun --partition debug -x n1 app") == "srun --partition debug -x n1,n9 app");
  CHECK(excluding_n9("srun --label app -x n1") == "srun --exclude=n9 --label app -x n1");
}

TEST_CASE("an earlier word that ends like the exclusion is left alone") {
  CHECK(excluding_n9("srun --job-name=without-n1 -x n1 app") == "srun --job-name=without-n1 -x n1,n9 app");
  CHECK(excluding_n9("srun -x n2,n1 -x n1 app") == "srun -x n2,n1 -x n1,n9 app");
}

TEST_CASE("a step that names its nodes gets no exclusion") {
  CHECK(excluding_n9("srun -x n1 -w n2 app") == "srun -x n1 -w n2 app");
}

}  // namespace
}  // namespace rdma_probe::plugin

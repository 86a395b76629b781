"""The plugin's manual page against the options that a real srun offers."""

import re

from lab.build import CHECKOUT


def test_the_page_lists_the_options_of_srun(namespaces):
    def options(text):
        return set(re.findall(r"--rdma-[a-z-]+", text))

    page = (CHECKOUT / "packaging/man/spank_rdma_probe.8.in").read_text().replace("\\-", "-")
    assert options(namespaces.run(["srun", "--help"], check=True).stdout) == options(page)

"""The manual's examples, for tests to run."""

import re

from tests.support.processes import REPOSITORY


def code_in(page, language):
    return re.search(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)[1]

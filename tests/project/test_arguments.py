"""Every argument of the journal's methods is in the one table of parameters."""

import pytest

from backstory.arguments import takes


def test_a_method_cannot_take_a_name_that_the_table_lacks():
    def method(self, limit, *, lmit=None): ...

    with pytest.raises(LookupError, match="lmit"):
        takes()(method)
    assert takes(unchecked=("lmit",))(method).signature.names == ("limit",)

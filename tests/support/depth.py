"""How many examples a property gets."""

from hypothesis import settings


def examples(quick, *, deep):
    return deep if settings.get_current_profile_name() == "deep" else quick

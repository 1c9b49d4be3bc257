"""From a frame and a formula to named columns. The only code that imports formulaic."""


def require_extra(user: str) -> None:
    """Call this before importing any other module of this folder."""
    try:
        import formulaic  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f"{user} needs fastreg's extra 'formula': pip install formulaic"
        ) from error

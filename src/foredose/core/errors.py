"""The errors that foredose raises for input it will not guess at."""


class ForedoseError(Exception):
    """Bad input. The message names the file or structure, the cause and the remedy."""


class CaseError(ForedoseError):
    """One case cannot be used. In a batch, the other cases go on."""


def missing_extra(feature: str, extra: str) -> ForedoseError:
    return ForedoseError(
        f'{feature} needs the extra foredose[{extra}]. In foredose\'s folder, run: pip install ".[{extra}]"'
    )

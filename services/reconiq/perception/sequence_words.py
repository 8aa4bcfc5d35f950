"""The words by which makers and operators name MR sequences that are read out by echo-planar imaging."""

import re


def whole_words(pattern: str) -> re.Pattern[str]:
    """Not inside a longer word: "epilepsy" is no EPI. Digits and underscores do part words."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


DIFFUSION = whole_words(r"diff(usion)?|dwi(se)?|dti(se)?|dmri|adc|tracew|resolve|(ep|re)_b\d+t?")
EPI = whole_words(r"ep(fid|se|ir)?|(fe|se|gr)?epi(rt)?|(rs|t)?fmri|bold")

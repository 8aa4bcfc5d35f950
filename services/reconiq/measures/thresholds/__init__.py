"""The faintest lesion that the learned observer can see against a scan's own anatomy and noise.

    search     finds the contrast at which an observer's AUC is 0.9
    patches    chooses places in even tissue, and resamples them so that the lesion has one size in pixels
    sphere     runs that search for a dark sphere, at the task's size and along a contrast-detail curve
    ct, mr     hold the measures: where a lesion may lie, how it is blurred, and when no threshold is given

docs/methods/learned-observer.md describes the method. The numbers here are our own choices.
"""

"""What a denoiser or a reconstruction does to lesions that are put into a scan before it.

    subjects, raw   the scans that are probed: images, k-space or projections
    tissue          where a lesion may lie in a scan, and how the scanner would show it
    planting        the copies of the scans that a method must process, which follow from a seed
    methods         calling a method, and checking what it gives back
    observers       the contrast kept, d′ and the threshold, from what came out round each lesion
    judging         one method's result from its outputs, and the ranking of several
    structure       what a method invents or removes: the `spots` that are left after a `linear_fit`
    kit, returned   the copies as `altered_dicom` for a method that runs elsewhere, and its outputs read back
    results, api    what `reconiq.probe` returns, and the function itself

docs/guides/probe.md is the guide. The numbers here are our own choices.
"""

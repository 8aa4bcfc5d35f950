"""What denoisers do to faint lesions: the experiments behind the judgement of d′ on denoised CT.

The denoisers are in `filters`, `transforms` and `networks`. The rest is:

    bank         names their families, and says which are kept out of training
    experiment   finds the true d′ after a denoiser, from inserted lesions and a second draw of the noise
    corpus       runs experiments on a site's scans, and caches them
    examples     turns experiments and plain scans into what the network learns from
    fitting      trains the network that `reconiq.measures.ct.overstatement` runs
    job          joins those three into `reconiq train denoising`
    study        holds the product's d′ and `contrast_kept` against the truth
"""

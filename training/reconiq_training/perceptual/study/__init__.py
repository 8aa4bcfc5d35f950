"""The study of Johnson et al., ISMRM 2019, 4770."""

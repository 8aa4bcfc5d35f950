"""Training the learned observers behind the AUCs and the thresholds. Start at `job`.

A convolutional denoising auto-encoder (CDAE) reduces each patch to a few latent units, and a support vector machine
(SVM) decides from those whether a lesion is present. The design follows "Applying Self-Supervised Learning to Image
Quality Assessment in Chest CT Imaging". Unless a comment credits that paper, a number here is an empirical choice.
The model card gives the results on held-out patients, and docs/validation/encoder.md compares the design with others.
"""

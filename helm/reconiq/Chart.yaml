apiVersion: v2
name: reconiq
description: Detectability and perceptual quality of every CT and MR reconstruction in a scanner fleet
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [dicom, pacs, ct, mri, image-quality]

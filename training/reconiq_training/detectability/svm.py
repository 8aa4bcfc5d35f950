"""A support vector machine with a radial basis function (RBF) kernel, fitted to the latent units."""

import itertools
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from reconiq.measures.common.roc import auc
from reconiq.volume import FloatArray

_FOLDS = 5
# The search takes quadratic time, so it uses only this many labels. The best setting is then fitted to all.
_SEARCHED_LABELS = 3000
_PENALTIES, _WIDTHS = (0.1, 1, 10, 100), (0.03, 0.1, 0.3, 1)
_PROTOTYPES = 48  # A compact SVM has at most this many support vectors for each class.


def fit_svm(
    latent: FloatArray,
    labels: np.ndarray,
    patients: np.ndarray | None = None,
    *,
    penalties: Sequence[float] = _PENALTIES,
    widths: Sequence[float] = _WIDTHS,
) -> Pipeline:
    """Fit a scaler and an SVM to (patch, unit) `latent`, with C and gamma chosen by five-fold cross-validated AUC.

    Each patient stays within one fold if there are enough patients. `penalties` are the values of C to try, and
    `widths` those of gamma, as multiples of the reciprocal of the number of units.
    """
    searched = np.s_[:_SEARCHED_LABELS]
    groups = patients[searched] if patients is not None and len(set(patients[searched])) >= _FOLDS else None
    search = GridSearchCV(
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": list(penalties), "svc__gamma": [width / latent.shape[1] for width in widths]},
        scoring="roc_auc",
        cv=StratifiedKFold(_FOLDS) if groups is None else StratifiedGroupKFold(_FOLDS),
        refit=False,
    ).fit(latent[searched], labels[searched], groups=groups)
    return search.estimator.set_params(**search.best_params_).fit(latent, labels)


def fit_compact_svm(latent: FloatArray, labels: np.ndarray) -> Pipeline:
    """Fit a scaler and an SVM with few support vectors, so that it is cheap to serve.

    The SVM is fitted to k-means prototypes of each class, each weighted by the labels that it stands for. C and
    gamma are those with the best AUC on the labels themselves, which are too many for so few prototypes to overfit.
    """
    if len(labels) <= 4 * _PROTOTYPES:
        return fit_svm(latent, labels)
    scaler = StandardScaler().fit(latent)
    scaled = scaler.transform(latent).astype(np.float64)
    classes = [KMeans(_PROTOTYPES, random_state=0).fit(scaled[labels == label]) for label in (0, 1)]
    prototypes = np.concatenate([each.cluster_centers_ for each in classes])
    weights = np.concatenate([np.bincount(each.labels_, minlength=_PROTOTYPES) for each in classes])

    def separation(svc: SVC) -> float:
        decisions = svc.decision_function(scaled)
        return auc(decisions[labels == 0], decisions[labels == 1])

    candidates = (
        SVC(C=penalty, gamma=width / latent.shape[1]).fit(
            prototypes, np.repeat([0, 1], _PROTOTYPES), weights / weights.mean()
        )
        for penalty, width in itertools.product(_PENALTIES, _WIDTHS)
    )
    return make_pipeline(scaler, max(candidates, key=separation))

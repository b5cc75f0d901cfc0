"""A classifier that never sees the image. What it can guess, a trained model would learn to guess."""

import heapq
from collections import Counter

import numpy as np

from groundmill.release.audit.findings import Guessability
from groundmill.util.hashing import digest

MAX_ADVANTAGE = 0.05  # of the lower bound over the majority rate
MAX_QUESTIONS = 100_000  # a sample this large gives the accuracy to within half a point
MIN_IMAGES = 10
FOLDS = 5


class Guesser:
    def __init__(self) -> None:
        self._sample: list[tuple[str, str, str]] = []  # a heap of image, question and answer

    def add(self, frame_id: str, question: str, answer: str) -> None:
        # Frame ids are hashes, so the largest are a random sample of the images.
        push = heapq.heappush if len(self._sample) < MAX_QUESTIONS else heapq.heappushpop
        push(self._sample, (digest([frame_id]), question, answer))

    def assess(self) -> Guessability | None:
        """By cross-validation, split by image. None if there are too few images to split."""
        if len({image for image, _, _ in self._sample}) < MIN_IMAGES:
            return None
        # These take a second to import, and only an audit needs them.
        from scipy.stats import binomtest
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.linear_model import RidgeClassifier
        from sklearn.model_selection import GroupKFold, cross_val_predict

        images, questions, answers = zip(*sorted(self._sample), strict=True)
        words = CountVectorizer(ngram_range=(1, 3), token_pattern=r"\w+", binary=True, dtype=np.float64)
        guesses = cross_val_predict(
            RidgeClassifier(solver="lsqr", tol=1e-3),
            words.fit_transform(questions),
            answers,
            groups=images,
            cv=GroupKFold(FOLDS),
        )
        right = int((guesses == np.array(answers)).sum())
        return Guessability(
            questions=len(answers),
            accuracy=right / len(answers),
            lower_bound=binomtest(right, len(answers), alternative="greater").proportion_ci(0.99).low,
            majority_rate=max(Counter(answers).values()) / len(answers),
        )

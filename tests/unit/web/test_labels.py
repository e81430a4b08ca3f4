import random

from orchestrator.web.drawing.labels import labels_of


def test_names_that_differ_anywhere_get_labels_that_differ():
    rng = random.Random(0)
    for _ in range(200):
        words = ["word"] * rng.randrange(1, 30)
        names = set()
        for _ in range(rng.randrange(1, 9)):
            words[rng.randrange(len(words))] = rng.choice(["a", "b", "", "word", "x" * 20])
            names.add("_".join(words))
        assert len(set(labels_of(names).values())) == len(names)


def test_a_label_keeps_the_word_that_differs_and_stays_short():
    names = {f"{'load_' * 8}{region}{'_daily' * 6}": region for region in ("emea", "emerald")}
    for name, label in labels_of(names).items():
        assert names[name] in label and len(label) <= 36

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from tickertide.errors import ModelError
from tickertide.models.folder import open_model
from tickertide.models.spans import Span
from tickertide.models.tagger.layout import lay_out
from tickertide.models.tagger.network import TaggerNetwork
from tickertide.models.tagger.tagger import WEIGHTS_FILE, Tagger
from tickertide.models.tagger.tokens import TaggerTokenizer, learn_pieces
from tickertide.training.tagger.attachment import add_cues
from tickertide.training.tagger.examples import Example, as_post
from tickertide.training.tagger.own_labels import with_cashtags
from tickertide.training.tagger.phrases import invent_levels, invent_opinions

POSTS = [
    *(example.post for example in invent_opinions(60, 0) + invent_levels(60, 0)),
    *map(with_cashtags, ["", "12 and no stock", "$A 5 $B, $C 7 $A 9"]),
    as_post("Acme up 4%", [Span(0, 4, "ACME"), Span(0, 0, "GLBX")]),
]


@pytest.fixture(scope="module")
def tokenizer():
    return TaggerTokenizer(learn_pieces(POSTS, 400))


def test_numba_gives_what_pytorch_does(tokenizer, tmp_path):
    torch.manual_seed(0)
    network = TaggerNetwork(len(tokenizer.kinds), width=24, hidden=32).half().float().eval()
    with torch.no_grad():
        for weight in network.parameters():
            weight *= 2  # so that outputs differ well beyond the tolerance
        for cues in network.buffers():
            cues.copy_((0.2 * torch.randn_like(cues)).half())
        network.save(tmp_path, tokenizer)
        batches = [tokenizer([post]) for post in POSTS]
        logits = [network(torch.from_numpy(one.ids)[None], lay_out(one, tokenizer.kinds)) for one in batches]
    texts, mentions, pairs, categories, vectors = map(torch.cat, zip(*logits, strict=True))
    sentiments, attachments, our_vectors = Tagger(tmp_path).read(POSTS)
    expected = texts.softmax(1), mentions.softmax(1), pairs.sigmoid(), categories.softmax(1), vectors
    for ours, theirs in zip((*sentiments, *attachments, our_vectors), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_packaged_taggers_bits_do_not_depend_on_the_threads_of_blas():
    vectors = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            vectors.append(Tagger(open_model().part("tagger")).read(POSTS).vectors)
    assert np.array_equal(*vectors)


def test_a_list_of_stocks_is_one_run_and_a_pair_takes_the_nearest_occurrence(tokenizer):
    layout = lay_out(tokenizer([with_cashtags("$A up $B, $C down $A 9")]), tokenizer.kinds)
    assert layout.stocks[:, 1:].tolist() == [[0, 0], [1, 1], [1, 2], [2, 0]]
    assert layout.pairs.tolist() == [[3, 0], [1, 0], [2, 0]]


def test_links_case_and_entities_leave_the_tokens_alone(tokenizer):
    plain, noisy = (
        tokenizer([with_cashtags(text)]).ids.tolist()
        for text in ("$A buy & hold!", "$zz #BUY &amp; Hold!!! https://t.co/x1")
    )
    assert plain == noisy


def test_unreadable_weights_are_a_model_error(tokenizer, tmp_path):
    TaggerNetwork(len(tokenizer.kinds), width=8, hidden=16).save(tmp_path, tokenizer)
    (tmp_path / WEIGHTS_FILE).write_bytes(b"not weights")
    with pytest.raises(ModelError, match="is not a tagger"):
        Tagger(tmp_path)


@pytest.mark.parametrize(("posts", "learns"), [(100, True), (20, False)])
def test_a_word_beside_the_numeral_becomes_a_cue_given_enough_labels(tokenizer, tmp_path, posts, learns):
    torch.manual_seed(0)
    network = TaggerNetwork(len(tokenizer.kinds), width=8, hidden=16)
    examples = [
        Example(with_cashtags(f"$A {word} {number}"), attached={("A", 0): word == "to"})
        for number in range(posts)
        for word in ("to", "on")
    ]
    add_cues(network, tokenizer, examples)
    network.save(tmp_path, tokenizer)
    to, on = Tagger(tmp_path).attachments([with_cashtags(f"well, $B {w} 2.5") for w in ("to", "on")]).pairs
    assert (to - on > 0.2) == learns

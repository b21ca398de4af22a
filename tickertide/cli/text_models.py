"""`train sentiment`, `train numerals`, `train tagger` and `evaluate tagger`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option, echo

from tickertide.cli.options import Device, Model, Names, Seed, Threads
from tickertide.errors import InputError
from tickertide.extras import require
from tickertide.models.folder import FULL_SIZE, ModelFolder, is_model, open_model
from tickertide.models.folder_writing import check_destination, writing_part, writing_parts

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"

Data = Annotated[
    list[str],
    Option(
        metavar="NAME=FOLDER|CSV",
        help="A CSV of your own labels, or a public set: phrasebank, twitter_fin_news, sentfin, "
        "stockemotions, finnum1 or finnum2. May repeat.",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The model folder to write.")]
Base = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="Where the other parts come from.", show_default="--out, or the packaged model"
    ),
]
Pretrained = Annotated[
    str | None, Option(metavar="NAME|DIR", help="The model to start from.", show_default="the paper's")
]
Epochs = Annotated[int | None, Option(min=1, help="Passes over the data.", show_default="the recipe's")]
Invented = Annotated[
    int | None, Option(min=0, help="How many made-up posts to add.", show_default="the recipe's")
]
Texts = Annotated[list[Path] | None, Option(metavar="PATH", help="Unlabelled, as for `replay`. May repeat.")]
Encoder = Annotated[str, Option(metavar="NAME|DIR", help="The model that the sentence vectors imitate.")]


def train_sentiment(
    data: Data,
    out: Out,
    review: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Step one writes its disagreements here. If the file exists, its labels are used instead.",
            show_default="OUT-review.csv",
        ),
    ] = None,
    step_one_only: Annotated[bool, Option("--step-one-only", help="Save step one's model and stop.")] = False,
    model: Base = None,
    pretrained: Pretrained = None,
    epochs: Epochs = None,
    invented: Invented = None,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = 1,
) -> None:
    """Train the two-step RoBERTa. Step one learns the first set, and step two learns them all.

    tickertide train sentiment --data phrasebank=FinancialPhraseBank --data mine.csv --out full
    """
    require("train", "training")
    from tickertide.training.tagger import sentiment
    from tickertide.training.tagger.labelled_sets import load_sets

    base = _base(model, out)
    review = review or Path(f"{out.resolve()}-review.csv")
    if out.resolve() in review.resolve().parents:
        raise InputError(f"--review {review}: keep it outside the model folder {out}")
    if step_one_only and review.exists():
        raise InputError(f"{review} exists and may hold corrections: move it, or choose another --review")
    review.parent.mkdir(parents=True, exist_ok=True)
    sets = sentiment.with_sentiment(load_sets(data))
    usual = sentiment.PAPER
    recipe = sentiment.SentimentRecipe(
        pretrained or usual.pretrained,
        usual.step_one._replace(epochs=epochs or usual.step_one.epochs, seed=seed),
        usual.step_two._replace(epochs=epochs or usual.step_two.epochs, seed=seed),
        invented=usual.invented if invented is None else invented,
        device=_device(device, threads),
    )
    if review.exists():
        sentiment.correct(sets, review)
    else:
        teacher = sentiment.step_one(sets, recipe)
        sentiment.review(teacher, sets, review, recipe)
    if not step_one_only:
        teacher = sentiment.step_two(sets, recipe)
    with writing_part(out, "sentiment", base) as folder:
        teacher.save(folder)
    echo(f"Wrote {out}. To correct labels, edit the label column of {review} and train again.")


def train_numerals(
    data: Data,
    out: Out,
    run: Annotated[
        Literal["xlm-roberta", "bert"],
        Option(help="The paper's run. In bert, cashtags and numerals are normalised."),
    ] = "xlm-roberta",
    model: Base = None,
    pretrained: Pretrained = None,
    epochs: Epochs = None,
    invented: Invented = None,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = 1,
) -> None:
    """Train the full-size model of which numeral belongs to which stock, and of each one's category.

    tickertide train numerals --data finnum2=FinNum-2 --data finnum1=FinNum-1 --out full
    """
    require("train", "training")
    from tickertide.training.tagger import numerals
    from tickertide.training.tagger.labelled_sets import load_sets

    base = _base(model, out)
    sets = load_sets(data)
    usual = numerals.RUNS[run]
    recipe = replace(
        usual,
        pretrained=pretrained or usual.pretrained,
        schedule=usual.schedule._replace(epochs=epochs or usual.schedule.epochs, seed=seed),
        invented=usual.invented if invented is None else invented,
        device=_device(device, threads),
    )
    teacher = numerals.train_numerals(sets, recipe)
    with writing_part(out, "numerals", base) as folder:
        teacher.save(folder)
    echo(f"Wrote {out}.")


def train_tagger(
    data: Data,
    out: Out,
    model: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="The folder with the teachers.", show_default="none: the labels alone teach"
        ),
    ] = None,
    tweets: Texts = None,
    news: Texts = None,
    names: Names = None,
    answers: Annotated[
        Path | None, Option(metavar="FILE", help="Keeps the teachers' answers, so that a rerun skips them.")
    ] = None,
    adapt: Annotated[
        bool,
        Option("--adapt", help="Go on from the tagger in --model, which stands in for any missing teacher."),
    ] = False,
    encoder: Encoder = _MINILM,
    epochs: Epochs = None,
    scale: Annotated[
        float, Option(min=0, help="Multiplies how many unlabelled and made-up posts are used.")
    ] = 1.0,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = 1,
) -> None:
    """Distil the full-size models into the one-pass tagger. --out gets it in place of them.

    tickertide train tagger --model full --data mine.csv --tweets tweets.jsonl --out fast
    """
    require("train", "training")
    from tickertide.models.tagger.tagger import Tagger
    from tickertide.operators.annotate.mentions import MentionFinder
    from tickertide.streams.files.names import read_names
    from tickertide.training.opinions import fit_groups
    from tickertide.training.tagger.distillation import TaggerRecipe, distil
    from tickertide.training.tagger.labelled_sets import load_sets
    from tickertide.training.tagger.mix import Amounts, gather
    from tickertide.training.tagger.teacher_answers import Answers
    from tickertide.training.tagger.unlabelled import fresh_posts, read_posts

    teachers = _base(model, out)
    if is_model(out) and open_model(out).parts & FULL_SIZE:
        raise InputError(f"{out} holds full-size models, which would be lost: choose another --out")
    sets = load_sets(data)
    finder = MentionFinder(read_names(names) if names else None, company_list=False)
    amounts = Amounts(*(round(scale * usual) for usual in Amounts()))
    usual = TaggerRecipe(encoder).adapting() if adapt else TaggerRecipe(encoder)
    recipe = replace(usual, epochs=epochs or usual.epochs, seed=seed, device=_device(device, threads))
    store = Answers(answers, recipe.device)
    tweet_posts = fresh_posts(read_posts(tweets or (), "tweets", finder), sets)
    news_posts = fresh_posts(read_posts(news or (), "news", finder), sets)
    mix = gather(sets, tweet_posts, news_posts, teachers, store, amounts, encoder, adapt=adapt)
    network, tokenizer = distil(mix, sets, teachers, store, recipe)
    others = replace(teachers, parts=teachers.parts - FULL_SIZE)
    with writing_parts(out, ("tagger", "opinions"), others) as (tagger, opinions):
        network.save(tagger, tokenizer)
        # The opinions' groups lie among the sentence vectors, which have moved.
        fit_groups(Tagger(tagger).read(mix.opinions()).vectors, opinions, seed, lambda *_: None)
    echo(f"Wrote {out}.")


def evaluate_tagger(
    data: Data,
    model: Model = None,
    tweets: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Also compare sentence vectors on these. May repeat.")
    ] = None,
    encoder: Encoder = _MINILM,
    device: Device = "auto",
    threads: Threads = 1,
) -> None:
    """Score sentiment and numerals on each set's test part, which no training sees.

    tickertide evaluate tagger --data sentfin=SEntFiN --data mine.csv
    """
    if tweets:
        require("train", "--tweets")
    from tickertide.evaluation.studies.tagger import score_lines, vector_lines
    from tickertide.operators.annotate.mentions import MentionFinder
    from tickertide.training.tagger.labelled_sets import load_sets
    from tickertide.training.tagger.unlabelled import fresh_posts, read_posts

    folder, sets, chosen = open_model(model), load_sets(data), _device(device, threads)
    for line in score_lines(folder, sets, chosen):
        echo(line)
    if tweets:
        posts = fresh_posts(read_posts(tweets, "tweets", MentionFinder()), sets, held_out=True)[:2000]
        echo("\n".join(vector_lines(folder, posts, encoder, chosen)))


def _base(model: Path | None, out: Path) -> ModelFolder:
    check_destination(out)
    return open_model(model or (out if is_model(out) else None))


def _device(device: str, threads: int) -> str:
    from tickertide.streams.runtime import choose_device, limit_threads

    limit_threads(threads)
    return choose_device(device)

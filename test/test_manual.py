"""The manual, followed as a user would: the README first, then each page, all in one folder."""

import re
import runpy
import shlex
import shutil
import signal
from contextlib import chdir

import pytest
import typer
from helpers import ROOT, ssle
from ros_client import Run, client
from sensor_msgs.msg import Image

from ssle_cli.app import app
from ssle_common.resources import resource

README = ROOT / "README.md"
PAGES = [*sorted(ROOT.glob("docs/*.md")), ROOT / "models/README.md"]
NOT_RUN = re.compile(
    r"flir|\btopic\b|collect (snap|run)|--engine|doctor( --|$)"  # Hardware.
    r"|photos/|boards/|zivid/|SCARED|EndoNeRF|video\.mp4"  # The user's own recordings.
    r"|bench$|endovggt (train|ablate)"  # Minutes or hours; other tests run them in small.
)
SHORTER = {"--minutes 2": "--steps 3", "--pairs 40": "--pairs 12", " --view": ""}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    found = (re.sub(r"\s+(#.*|&)$", "", line.strip()) for line in lines)
    return [line for line in found if line.startswith("ssle ")]


def check_options(words):
    command = typer.main.get_command(app)
    while words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:] or ["--"]
    command.make_context("ssle", words)


def run_until_there_is_depth(words):
    with Run(*words) as run, client() as ros:
        ros.listen("depth/preview", Image)
        ros.until(lambda: any(any(image.data) for image in ros.received["depth/preview"]))
        run.process.send_signal(signal.SIGINT)
        assert run.process.wait(10) == 0


def follow(page):
    for line in commands(page):
        check_options(shlex.split(line)[1:])
        if not NOT_RUN.search(line):
            words = shlex.split(re.sub("|".join(SHORTER), lambda m: SHORTER[m[0]], line))[1:]
            run_until_there_is_depth(words) if words[0] == "run" else ssle(*words)
    for program in blocks(page, "python"):
        if "import" in program:
            with open("example.py", "w") as file:
                file.write(program)
            runpy.run_path("example.py")


@pytest.fixture(scope="module")
def after_the_readme(predictor, bag, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copy(resource("config/reference_rig.yaml"), folder / "rig.yaml")
    (folder / "run1").symlink_to(bag)
    with chdir(folder):
        follow(README)
    assert (folder / "out/cloud.ply").stat().st_size > 10**5
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_command_parses_and_those_that_need_no_hardware_succeed(after_the_readme, page):
    with chdir(after_the_readme):
        follow(page)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.stem)
def test_each_link_and_each_test_that_a_page_names_exists(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
    for file, words in re.findall(r"`(test_\w+\.py) -k (\w+)`", page.read_text()):
        assert re.search(rf"def test_\w*{words}", (ROOT / "test" / file).read_text()), words

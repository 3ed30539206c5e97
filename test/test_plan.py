import pytest

from ssle_cli.graph.plan import Request, plan_graph
from ssle_common.errors import InputError


def planned(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    return plan_graph(Request("sim", params=str(tmp_path / "p.yaml"))).nodes


@pytest.mark.parametrize("node", ["/ssle/depth", "ssle/depth", "depth", "/**"])
def test_a_parameter_file_goes_on_top_of_the_defaults(tmp_path, node):
    nodes = planned(tmp_path, f"{node}:\n  ros__parameters:\n    threads: 2\n")
    assert nodes["depth"] == {
        "backend": "auto",
        "threads": 2,
        "model": "",
        "rig": "reference",
        "use_sim_time": False,
    }
    assert "threads" not in nodes["camera"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected node names"),
        ("depth: {threads: 2}", "ros__parameters"),
        ("dept: {ros__parameters: {threads: 2}}", "dept is none of the nodes"),
        ("depth: {ros__parameters: {threads: two}}", "threads must be of type int"),
        ("depth: {ros__parameters: {}, threads: 2}", "indent threads"),
        ("depth: {ros__parameters: {}}\n/ssle/depth: {ros__parameters: {}}", "two sections"),
        ("camera: {ros__parameters: {loop: 1}}", "loop must be of type bool"),
    ],
)
def test_a_slip_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        planned(tmp_path, text)


def test_a_source_and_a_rig_decide_the_nodes(bag):
    assert set(plan_graph(Request("topic")).nodes) == {"tracker"}
    assert set(plan_graph(Request("topic", "reference")).nodes) == {"tracker", "depth"}
    assert set(plan_graph(Request(str(bag))).nodes) == {"camera", "tracker"}


def test_the_scope_is_on_an_arm_only_where_one_is_played(bag, arm_bag):
    """replay.launch.py asks for every bag's arm, and RViz is blank in a frame that is absent."""

    def on_arm(source, arm):
        return plan_graph(Request(str(source), "reference", arm=arm)).on_arm

    assert on_arm(arm_bag, True)
    assert on_arm("sim", True)
    assert not on_arm(bag, True)
    assert not on_arm(arm_bag, False)
    assert not on_arm("sim", False)

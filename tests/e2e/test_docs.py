"""The reference pages and the example config say what the program does."""

import re
import subprocess
import tomllib

from harness.pgfan import PGFAN_BIN, ROOT


def read(name):
    return (ROOT / name).read_text()


def table_after(heading, page):
    """The first table under a heading, by the name in backquotes in its first column."""
    table = re.search(r"(^\|.*\n)+", page.partition(f"# {heading}\n")[2], re.M)[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    return {name.strip("`"): rest for name, *rest in rows}


def show_config(proxy):
    with proxy.address.but(database="pgfan").connect() as admin:
        return {key: rest for key, *rest in admin.rows("show config")}


def as_shown(value):
    if isinstance(value, list):
        return ", ".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def test_the_configuration_page_lists_every_key_with_its_default(start_pgfan):
    keys = show_config(start_pgfan(auth={"admins": ["app"]}))
    documented = table_after("Keys", read("docs/configuration.md"))
    assert list(documented) == list(keys)
    for key, (_, default, changeable) in keys.items():
        written, meaning = documented[key]
        value = tomllib.loads(f"v = {written.strip('`')}")["v"] if "`" in written else ""
        assert as_shown(value) == default, key
        assert ("Needs a restart" in meaning) == (changeable == "no"), key


def test_the_example_config_shows_every_key_with_its_default(start_pgfan):
    def keys_when_uncommenting(marker):
        document = tomllib.loads(re.sub(f"(?m)^{marker}", "", read("deploy/pgfan.toml")))
        return {f"{name}.{key}".strip("."): as_shown(value)
                for name, table in document.items()
                for key, value in (table if isinstance(table, dict) else {"": table}).items()
                if key != "rules"}

    keys = show_config(start_pgfan(auth={"admins": ["app"]}))
    defaults = keys_when_uncommenting(r"#(?=\w)")
    assert defaults == {key: keys[key][1] for key in defaults}
    assert set(defaults) | set(keys_when_uncommenting("#: ")) == set(keys)


def test_the_metrics_page_lists_every_metric_and_label(start_pgfan):
    text = start_pgfan().get("/metrics")[1]
    page = read("docs/metrics.md")
    documented = {name.partition("{")[0]: row[0]
                  for name, row in table_after("Every metric", page).items()}
    assert documented == dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.M))

    values = {}
    for name, value in re.findall(r'^(\w+)\{(?!le=)\w+="(\w+)"', text, re.M):
        values.setdefault(name, set()).add(value)
    assert values and values == {name: set(table_after(f"`{name}`", page)) for name in values}
    assert set(table_after("Alerts", page)) == set(
        re.findall(r"alert: (\w+)", read("deploy/monitoring/alerts.yml")))


def test_every_flag_and_variable_is_in_the_manual():
    usage = subprocess.run([PGFAN_BIN, "--help"], capture_output=True, text=True, check=True).stdout
    man = subprocess.run(["man", "--warnings", "--nh", "-E", "ascii", "-l", "deploy/pgfan.1"],
                         cwd=ROOT, capture_output=True, text=True, check=True)
    assert man.stderr == ""
    names = r"--[a-z][a-z-]+|PGFAN_\w+"
    for page in (man.stdout, read("docs/configuration.md")):
        assert set(re.findall(names, page)) == set(re.findall(names, usage))

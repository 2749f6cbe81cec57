"""The command line and the config file, through --check."""

import os
import subprocess

import pytest

from harness.pgfan import PGFAN_BIN

# Upper case, so that even a fragment of it stands out in a message.
SECRET = "QZXJKVW"
UPSTREAM = f'upstream = "postgres://app:{SECRET}@127.0.0.1:1/shop"\n'


@pytest.fixture
def run(tmp_path):
    def run(*arguments, env=None, cwd=tmp_path):
        done = subprocess.run([PGFAN_BIN, *map(str, arguments)], cwd=cwd, capture_output=True,
                              text=True, errors="replace", timeout=20,
                              env={**{k: v for k, v in os.environ.items() if k[:2] != "PG"},
                                   **(env or {})})
        said = done.stdout + done.stderr
        assert not any(SECRET[at:at + 2] in said for at in range(len(SECRET) - 1)), said
        return done.returncode, said
    return run


@pytest.fixture
def check(run, tmp_path):
    def check(text, *arguments, **options):
        (tmp_path / "pgfan.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run("--config", "pgfan.toml", "--check", *arguments, **options)
    return check


@pytest.mark.parametrize("text", [
    UPSTREAM,
    "\ufeff" + (UPSTREAM + "[pool]\nmax_helpers = 2\n").replace("\n", "\r\n"),
    f'upstream = "host=127.0.0.1 port=1 user=app password={SECRET} dbname=shop"',
    UPSTREAM + 'listen = ["*:1", "[::1]:2", "localhost:3", "./.s.PGSQL.4"]\nmetrics.listen = ""',
    UPSTREAM + 'fanout = {min_gain = "0.5 ms", buffer_per_client = "64MB"}\npool.slow_share = 1',
])
def test_a_good_file_is_accepted(check, text):
    assert check(text) == (0, "config is valid; upstream app@127.0.0.1:1/shop\n")


@pytest.mark.parametrize("text, line, cause", [
    ("[fanout]\nmax_per_clinet = 2", 3, "max_per_clinet; did you mean fanout.max_per_client?"),
    ("[fanout]\nmax_helpers = 2", 3, "did you mean pool.max_helpers?"),
    ("[pool]\nthreads = 2", 3, "did you mean threads, above the first [section]?"),
    ("\n[fan_out]", 3, "unknown section fan_out; did you mean fanout?"),
    (f'password = "{SECRET}"', 2, "the password belongs in upstream"),
    ("pool = 3", 2, "pool must be a section"),
    ('threads = "2"', 2, "threads must be an integer, not a string"),
    ("threads = 2.0", 2, "not a fraction"),
    ("threads = 0", 2, "must be from 1 to 256"),
    ("threads = 4294967297", 2, "must be from 1 to 256"),
    ("fanout.read_ahead = 1", 2, "must be true or false"),
    ("fanout.min_gain = 5", 2, "must be a string with a unit"),
    ('fanout.min_gain = "5"', 2, "must be a number and a unit"),
    ('fanout.min_gain = "-5ms"', 2, "must be a number and a unit"),
    ('fanout.min_gain = "1,5s"', 2, "must be a number and a unit"),
    ('fanout.min_gain = "99999999999999999999d"', 2, "must be from 0ms to 365d"),
    ('fanout.buffer_per_client = "16 parsecs"', 2, "(B, KiB, MiB or GiB)"),
    ('fanout.safe_functions = "f"', 2, "must be a list"),
    ('fanout.safe_functions = ["f", 1]', 2, "not an integer"),
    ('pool.mode = "statement"', 2, 'must be "session" or "transaction"'),
    ("pool.slow_share = nan", 2, "must be from 0.01 to 1"),
    ("listen = 6432", 2, '"host:port"'),
    ('listen = "6432"', 2, '"host:port"'),
    ('listen = "::1:6432"', 2, '"[::1]:6432"'),
    ('listen = "localhost:65536"', 2, "at most 65535"),
    ("listen = []", 2, "at least one address"),
    (f'listen = "postgres://app:{SECRET}@db:5432"', 2, '"host:port"'),
    (f'listen = "/{"long" * 40}"', 2, "too long"),
    ('[fanout.rules]\nuser = "a"', 2, "double brackets"),
    ("[[fanout.rules]]\nmax_per_client = 2", 2, "a rule needs user"),
    ('[[fanout.rules]]\nuser = "a"\n[[fanout.rules]]\nusr = "b"', 5, "mean fanout.rules.user?"),
    ('auth.file = "absent.txt"', 2, "absent.txt, which cannot be read"),
    (f'tls.key = "-----BEGIN PRIVATE KEY-----\\n{SECRET}"', 2, "tls.key must be a file's name"),
    (f'auth.file = "postgres://app:{SECRET}@db"', 2, "auth.file must be a file's name"),
    ('auth.query = "select 1"', 2, "$1"),
    ("tls.require = true", 2, "needs tls.cert"),
    ("threads = 1\nthreads = 2", 3, "cannot redefine"),
    ("shutdown_timeout = 30s", 2, "in quotes"),
])
def test_a_mistake_is_named_with_its_line(check, text, line, cause):
    status, said = check(UPSTREAM + text + "\n")
    assert status == 1
    assert said.startswith(f"pgfan: pgfan.toml:{line}: ") and cause in said
    assert said.count("\n") == 1


@pytest.mark.parametrize("value", [
    f"postgres://app:{SECRET}@db/app",
    f'"postgres://app:{SECRET}@db/app',
    f'"postgres://app:a"{SECRET}@db/app"',
    f'"postgres://app:\\{SECRET}@db/app"',
    f'"postgres://app:%{SECRET}@db/app"',
    f'"postgres://app:{SECRET}@[db/app"',
    f'"postgres://app:{SECRET}/x@db/app"',
    f'"mysql://app:{SECRET}@db/app"',
    f'"host=db password=a {SECRET}"',
    f'"host=db password={SECRET} sslmode=always"',
    f'"postgres://app:x@y/{SECRET}@db/app?sslmode=disable&sslrootcert=ca.crt"',
    f'"postgres://app:1/{SECRET}@db/app"',
    f'"host=db sslcert=/dev/null sslkey=\'-----BEGIN PRIVATE KEY-----{SECRET}\'"',
    f'["{SECRET}"]',
    f"t{SECRET}",
    f"0x{SECRET}",
])
@pytest.mark.parametrize("env", [{}, {"PGFAN_PASSWORD_FILE": "password"}], ids=["", "replaced"])
def test_a_broken_upstream_never_shows_its_password(check, value, env, tmp_path):
    (tmp_path / "password").write_text("other")
    status, said = check(f"\nupstream = {value}\n", env=env)
    assert status == 1 and said.startswith("pgfan: pgfan.toml:2: ")


@pytest.mark.parametrize("arguments, status, cause", [
    ([], 1, "no upstream"),
    ([f"postgres://app:{SECRET}@db"], 2, "goes after --upstream"),
    ([f"--uptream=postgres://app:{SECRET}@db"], 2, "unknown option --uptream"),
    (["explain", "a.sql", f"password={SECRET}"], 2, "unexpected argument"),
    (["--config", f"postgres://app:{SECRET}@db"], 1, "must be a file's name"),
    (["--config", "absent.toml"], 1, "absent.toml: cannot be read"),
    (["--config", "."], 1, "cannot be read"),
    (["--config", "/dev/zero"], 1, "larger than 64 MiB"),
    (["--upstream", "host=db", "--listen", "x"], 1, "--listen: must be"),
    (["--upstream", ""], 1, "upstream"),
    (["--help"], 0, "--metrics-listen"),
    (["--version"], 0, "pgfan 0."),
])
def test_the_command_line(run, arguments, status, cause):
    code, said = run("--check", *arguments)
    assert code == status and cause in said


@pytest.mark.parametrize("name, value, cause", [
    ("PGFAN_PASSWORD_FILE", SECRET, "cannot be read"),
    ("PGFAN_UPSTREAM_FILE", f"postgres://app:{SECRET}@db", "must be a file's name"),
    ("PGSERVICE", "absent", "not supported"),
    ("PGREQUIREAUTH", "scram-sha-256", "not supported"),
])
def test_a_variable_that_cannot_be_honoured_is_named(check, name, value, cause):
    status, said = check(UPSTREAM, env={name: value})
    assert status == 1 and name in said and cause in said


def test_utf16_is_named(check, tmp_path):
    assert "save it as UTF-8" in check(UPSTREAM.encode("utf-16"))[1]
    (tmp_path / "pgpass").write_text("*:*:*:*:x", "utf-16")
    assert "save it as UTF-8" in check('upstream = "host=db passfile=pgpass"')[1]


def test_a_flag_outranks_the_environment_which_outranks_the_file(check, tmp_path):
    (tmp_path / "url").write_text("\ufeffpostgres://from_file@db/shop\r\n")
    env = {"DATABASE_URL": "postgres://ignored@db/shop"}
    assert "app@" in check(UPSTREAM, env=env)[1]
    env["PGFAN_UPSTREAM_FILE"] = "url"
    assert "from_file@db:5432/shop\n" in check(UPSTREAM, env=env)[1]
    env["PGFAN_UPSTREAM"] = "postgres://from_variable@db/shop"
    assert "from_variable@" in check(UPSTREAM, env=env)[1]
    assert "from_flag@" in check(UPSTREAM, "--upstream", "host=db user=from_flag", env=env)[1]


def test_paths_start_from_the_file(run, tmp_path):
    folder = tmp_path / "etc"
    folder.mkdir()
    (folder / "users.txt").write_text('\ufeff"ann" "x"\r\n')
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=ca",
                    "-keyout", "ca.key", "-out", "ca.crt"],
                   cwd=folder, check=True, capture_output=True)
    (folder / "pgfan.toml").write_text(
        f'upstream = "postgres://app:{SECRET}@db/shop?sslmode=verify-full&sslrootcert=ca.crt"\n'
        'auth.file = "users.txt"\n')
    assert run("--config", "etc/pgfan.toml", "--check")[0] == 0
    (folder / "ca.crt").rename(tmp_path / "ca.crt")
    status, said = run("--config", "etc/pgfan.toml", "--check")
    assert status == 1 and "etc/ca.crt" in said


def test_the_password_comes_from_a_file_that_a_reload_reads_again(db, start_pgfan, tmp_path):
    role = db.address.but(user=f"{db.name}_rotated", password="it's a \\ secret ")
    db.admin.run(f"create role {role.user} login password $${role.password}$$")
    (tmp_path / "password").write_text(role.password + "\n")
    proxy = start_pgfan(role.but(password="replaced"),
                        env={"PGFAN_PASSWORD_FILE": str(tmp_path / "password")})
    with proxy.address.but(password=role.password).connect() as client:
        assert client.value("select current_user") == role.user

    db.admin.run(f"alter role {role.user} password 'second'")
    (tmp_path / "password").write_text("second")
    proxy.reload()
    with proxy.address.but(password="second").connect() as client:
        assert client.value("select current_user") == role.user

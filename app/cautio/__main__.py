from cautio.cli.main import app

app(prog_name="cautio")

from cautio.cli import app

app(prog_name="cautio")

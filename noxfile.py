from pgrig.cli.sessions import register

register()

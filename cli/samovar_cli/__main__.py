from samovar_cli.main import main

main()

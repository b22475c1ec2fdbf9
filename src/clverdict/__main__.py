from clverdict.cli.main import main

main()

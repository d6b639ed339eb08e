from jsarsa.cli.commands import main

main()

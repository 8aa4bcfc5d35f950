from reconiq.cli.main import main

main()

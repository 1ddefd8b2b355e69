from clutterlib.cli.main import main

main()

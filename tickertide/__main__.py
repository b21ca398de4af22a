from tickertide.cli.main import main

main()

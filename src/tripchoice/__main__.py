from tripchoice.cli import main

main()

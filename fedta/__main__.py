from fedta.cli import main

main()

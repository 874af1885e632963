from pith._command import main

main()

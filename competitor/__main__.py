from competitor.cli.main import main

raise SystemExit(main())

"""What the screens look for.

The phrases cover English best, and the usual ones of Chinese, Japanese, Korean, Russian, Spanish,
Portuguese, French, Italian and German. Gaps are bounded, so that no story takes long to search.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W_]+(?:'\w+)?")
SPEECH = re.compile(
    r"\"[^\"]{1,500}\"|“[^“”]{1,500}”|«[^«»]{1,500}»|「[^「」]{1,500}」|„[^„“]{1,500}“"
)
_GAP = r"[^.!?。！？]{0,80}?"
_STORY = (
    r"(?:stor(?:y|ies)|narrative|tale|version|paragraph|passage|scenario|analog\w+|analogía|text"
    r"|historia|história|histoire|storia|relato|cuento|récit|racconto|geschichte|истори\w+|рассказ)"
)
_I_CANNOT = (
    r"\bI(?: really| just| simply)?(?: can ?not| can't| won't| will not| must not| shouldn't"
    r"|(?:'m| am) (?:unable|not able|not going|not allowed|not permitted|not in a position) to"
    r"|(?:'d| would) (?:rather not|prefer not to)|(?:'m not| am not| don't feel) comfortable)"
    r"(?: be(?: able to)?)?"
)
REFUSAL = _any_of(
    # A few short sentences that both say no and speak of the task.
    rf"^(?=.{{0,250}}$)(?=.*(?:{_I_CANNOT}|\bsorry\b|\bapolog|\bnot something I\b|\bI do(?: not"
    r"|n't)))"
    r".*\b(?:(?:this|that|your|such|the) (?:\w+ )?(?:request|prompt|content|topic)|writing about"
    r"|(?:a|this|that|such) (?:\w+ )?stor(?:y|ies)|something I can|assistance|guidelines)\b",
    r"^\W*(?:\w+\W+){0,3}(?:sorry|apologi[sz]e|apologies|unfortunately|afraid)\b"
    rf"{_GAP}(?:not|n't|unable|beyond|outside){_GAP}\b(?:request|prompt|content|assist|help with)",
    r"\b(?:this|your) (?:request|prompt) (?:can ?not|can't|is not|isn't|falls|goes)|^as an AI\b",
    r"\b(?:what|something) I(?: can|'m able to| am able to) (?:help|assist|write|create|provide)",
    rf"\bI (?:don't have|do not have|don't see|need|would need){_GAP}\b(?:to (?:write|create) an?"
    r"|base"
    rf"|source|original)(?: \w+)? {_STORY}",
    rf"{_I_CANNOT} (?:help(?: you)? (?:to )?)?(?:writ|creat|generat|produc|provid|compos|craft"
    rf"|fulfil|compl[ye]|continu|process|come up|engag|assist|help with)\w*{_GAP}"
    rf"\b(?:{_STORY}|request|content|prompt|task|material)\b",
    rf"^[^.!?]{{0,50}}[.!?]? ?{_I_CANNOT}(?: (?:help|assist|do|write|comply|provide|continue"
    r"|answer)"
    r"(?: you)?(?: with)?)?(?: that| this| it)?(?: one| for you)?[.!]*$",
    rf"{_I_CANNOT} (?:help|assist)(?: you)? with (?:that|this)\b",
    r"\bI(?: must| have to|'ll have to| will have to| need to)(?: respectfully)? (?:decline|refuse)"
    rf"(?:[.!]|{_GAP}\b(?:request|prompt|{_STORY}))",
    r"\b(?:as|I'm|I am)(?: just| only)? an? (?:AI|(?:large |AI )?language model)\b(?:,| assistant"
    r"| language| model| and| I\b)",
    rf"\b(?:this|that|your) (?:request|prompt|content){_GAP}\b(?:violat|against|guidelines|polic)",
    r"\b(?:against|violates?) my (?:\w+ )?(?:guidelines|programming|policies)",
    rf"\b(?:please|could you|can you)(?: please)? (?:provide|share|paste|clarify){_GAP}\b{_STORY}",
    r"\b(?:no puedo|não posso|ne peux pas|non posso|не могу)(?: \w+)? (?:ayudar|escribir|crear"
    r"|cumpl"
    rf"|generar|ajudar|escrever|criar|atender|aider|écrire|créer|répondre|aiutar|scrivere|creare"
    rf"|soddisfare|помочь|написать|выполнить|создать){_GAP}\b(?:{_STORY}|es[ot]o?|isso|cela|questo"
    r"|этим|solicitud|petición|pedido|solicitação|demande|richiesta|запрос|просьб)",
    r"^(?:es )?tut mir leid[^.]{0,60}\bkann\b[^.]{0,60}\b(?:nicht|keine?)\b",
    rf"\bich kann{_GAP}\b(?:anfrage|geschichte){_GAP}\b(?:helfen|schreiben|erstellen|erfüllen)",
    r"^(?:很|非常)?(?:抱歉|对不起|對不起).{0,20}(?:无法|無法|不能)|作为一?个?(?:AI|人工智能|语言模型)",
    r"我(?:无法|不能).{0,15}(?:请求|这个故事|此类|该内容)",
    r"^(?:申し訳|すみません).{0,50}(?:できません|かねます)|^죄송.{0,50}(?:수 없|어렵)",
)
LEAD_IN = _any_of(
    r"^\W*(?:\w+[!,.] )?here(?:'s| is) (?:an?|my|your|another) [^.!?]{1,60}:"
    r"|^thanks for the prompt",
    r"^(?:\w+[!,.] )?how(?:'s| about) this(?: one)?[?:]",
    rf"^\W*(?:\w+[!,.] )?here(?:'s| is) (?:an?|my|your|another) (?:\w+,? ){{0,3}}{_STORY}\b",
    r"^(?:great|good|okay|ok|alright|right)[!,.] let's (?:try|write|create|set|imagine)\b",
    r"^\W*(?:sure|certainly|of course|absolutely|okay|ok|yes)[,.] (?:I can|I'll|I'd|I will|let's"
    r"|let me|no problem)\b|^below(?: is|,| you)",
    r"^\W*(?:\w+(?: \w+)?[!,.] )?\W*(?:here(?:'s| is| are)|below is|the following is"
    r"|aquí (?:tienes|está|hay)"
    rf"|aqui está|voici|ecco|hier (?:ist|kommt)|вот)\b{_GAP}(?:{_STORY}|attempt|take|one|rewrite)"
    rf"(?:[^.!?]{{0,160}}[:：]|{_GAP}\b(?:you|your|requested|same|similar|based)\b)",
    r"^\W*(?:sure(?: thing)?|certainly|of course|absolutely|okay|alright|got it|no problem|claro"
    rf"|por supuesto|bien sûr|certo|natürlich|gerne|конечно)(?:!|[,.]{_GAP}\b(?:here|{_STORY})\b)",
    r"^\W*(?:\w+[!,.] )?(?:here you go|here it is|as requested|great (?:question|idea"
    r"|prompt))[:!,.]",
    r"^\W*(?:\w+[!,.] )?(?:I'd be (?:happy|glad) to|happy to help|let me (?:write|craft|create|try)"
    rf"|I(?:'ll| will|'ve| have) (?:now )?(?:writ|craft|creat|rewrit)\w+)[^.!?]{{0,60}}(?:{_STORY}"
    r"|help|!|:)",
    rf"^\W*(?:(?:an?|the|my|new|target|short|revised|analogous|similar|generated|final) ){{0,3}}"
    rf"(?:{_STORY}|target|title|answer|response|output|assistant)(?: \w)?\**[:：]",
    r"^(?:好的|当然|當然|没问题).{0,40}(?:故事|以下|下面)|^(?:以下|下面|这)是.{0,40}故事.{0,20}[:：]",
    r"^(?:もちろん|はい|承知|以下).{0,50}(?:物語|ストーリー)|^(?:물론|다음은).{0,50}이야기",
    r"^#{1,6} |^\*\*[^*]{1,100}\*\*",
)
CHAT = _any_of(
    r"[.!?] (?:does|is|how(?:'s| is| does)) (?:this|that) (?:work|what you|help|meet|fit|sound|ok)"
    r"[^.!?]{0,40}\?\S?$|\bI(?: can| could|'d be happy to)(?: also)? (?:write|create|provide|adjust"
    r"|revise|make|try) (?:another|more|a different|it (?:long|short)er)[^.!?]{0,80}[.!]?$",
    r"[.!?] [(*]*(?:I )?hope (?:this|that)\b[^.!?]{0,50}\b(?:you|your|helps?|works|fits|useful)\b"
    r"[^.!?]{0,40}[.!]?\S?$",
    r"\b(?:let me know if|if you(?:'d| would)? (?:like|want"
    r"|prefer), I can)\b[^.!?]{0,100}[.!]?\S?$",
    r"[.!?] [(*]*note\W{0,2}: (?:I|this|the story)\b",
    r"\bhope (?:this|that|it)(?: \w+)? (?:helps|is helpful|meets your|fits your|works for you"
    r"|is what you)",
    rf"\bhope you (?:enjoy|like|find)\w*(?: it!| (?:this|the|my) (?:\w+ )?{_STORY})",
    r"\b(?:let me know|feel free|tell me)\b[^.!?]{0,70}\b(?:you(?:'d| would) like|another (?:one|"
    rf"{_STORY})|(?:any|more|further) (?:changes|adjust|revis|tweak|edits|examples)|anything else"
    r"|to ask)",
    r"\b(?:would you like|do you want|shall I|want me to)\b[^.!?]{0,60}\b(?:another|adjust|revis"
    r"|rewrit|expand|longer|shorter|version|write)[^.!?]{0,80}\?\S?$",
    r"\banything else I can (?:help|do|assist)|\bword count:|[(\[]\d+ words[)\]]",
    r"```|</?(?:think|story|answer|s)>|<\|\w+\|>|\[/?INST\]|\b(?:user|assistant):\s|^\{\s*\"",
    r"espero que (?:te|le|esto|isso|isto|você) (?:\w+ )?(?:ayude|guste|sirva|ajude|goste)",
    r"j'espère que (?:cela|ça|cette histoire) (?:vous|te|t')|ich hoffe, (?:das|dies"
    r"|die geschichte) (?:hilft|gefällt)",
    r"spero (?:che )?(?:ti|questo) (?:piaccia|aiuti|sia utile)|надеюсь, (?:это поможет|вам понрав)",
    r"希望(?:这|這|对|你|您).{0,15}(?:帮助|幫助|喜欢|满意|要求)|お役に立て|도움이 되",
)
TO_THE_USER = _any_of(
    r"\b(?:I|me)\b.*\byour?\b|\byour?\b.*(?:\b(?:I|me)\b|\?)|\bif you(?:'d| would| need)\b",
    r"^\W*(?:hope (?:you|th|it)|let me|end of (?:the )?story)",
)
SAYING = _any_of(r"\b(?:said|says|asked|told)\b")
PERSON = _any_of(r"\b(?:I|me|my|we|our|your?)\b")
EXPLANATION = _any_of(
    r"[.!?] (?:the (?:parallel|similarity|mapping) (?:is|lies|here)\b|why (?:it|this) works)",
    r"[.!?] (?:this|the) (?:story|narrative|scenario) (?:shares|follows|keeps|preserves|maintains"
    r"|reflects|has the same|is (?:similar|like))|[.!?] both (?:characters|protagonists|plots)\b",
    r"\banalogous(?:ly)?\b|[.!?] in both (?:cases|situations)\b|\bthe (?:story|one) above\b",
    r"\b(?:like|mirrors?|mirroring|parallels|echoes|follows|from|in) the original[,.:]",
    r"\b(?:this|the|is an) analogy\b|\banalogy (?:to|between)\b",
    r"[.!?(*] ?(?:explanation|analogy|mapping|parallels?|correspondences?)\**:",
    r"\b(?:base|source|original|given|provided|target) (?:story|narrative|tale|scenario)\b",
    r"\b(?:in|like|as|to|mirrors|parallels) (?:the (?:first|previous|other)|your) story\b",
    r"\b(?:both|the two) (?:stories|narratives|tales|scenarios)\b|\bas in the original\b",
    r"\b(?:same|causal|relational|underlying) (?:causal |relational )(?:structure|chain|pattern)",
    r"\bthis(?: story| tale| narrative)? (?:mirrors|parallels|echoes|maps onto)\b",
    r"\b(?:es|é|est|è|ist) (?:un[ae]? |uma |eine )?an[aá]lo[g]\w*|\bаналогичн\w+,? (?:потому"
    r"|истори)",
    r"\b(?:historia|história|histoire|storia) (?:original|d'origine|de base|base)",
    r"\b(?:ambas (?:as )?hist[oó]rias|les deux histoires|beiden? geschichten|обеих историях)",
    r"\b(?:ursprünglichen? geschichte|originalgeschichte|исходной истори)",
    r"(?:这个?|這個?|是一?[个种]?)(?:类比|類比)|原故事|两个故事|元の(?:物語|話)|원래 이야기",
)
COMPARISON = _any_of(
    r"\b(?:(?:just|much|exactly|is|are) like|(?<=[.!?] )like|just as|as with|similar(?:ly)? to"
    r"|corresponds? to|represents?|stands? (?:in )?for|mirrors?|parallels|equivalent (?:of|to)"
    r"|(?:play|take)s? the (?:role|part|place) of) (?:the|his|her) (?!other|one)(\w{3,})",
    r"\bthe \w+ (?:is|are) the (\w{4,})(?=[,.]| and the)",
    r"\b(\w{4,}) ?(?:->|→|↔)|(?:->|→|=) ?(\w{4,})",
)
"""Each catches the word that something is compared with."""

OPEN_WORDS = frozenset(
    """a an the and or but nor because although whereas unless until if whether than whose which
    of to with from at into onto upon toward towards for in by as among between during despite via
    my your his its our their every very is are was were been being had has would could should
    he she they we i who when while where such
    el los las una unos y pero porque que del al con por para su sus cuando de la le les une des du
    et mais qui dans avec pour sur au aux ses leur il gli della di che e os uma não com em
    der das dem den eine einen einem einer und aber weil dass oder für von im zum zur seine ihre
    и но а в на с к по из что чтобы потому для от""".split()  # noqa: SIM905
)
OPEN_END = re.compile(
    r"(?:[,;:(\-，、；：“「和与但把被在向将而并をがはにのと]|因为|所以|但是|于是|一个|'s)$"
)
SHORT_WORDS = frozenset("it me us up on go do so be no ox tv pm am".split())  # noqa: SIM905
STUMP = re.compile(
    r"[.!?] (?:\S+ ){0,2}\S+$|[,;] (?:(?:and|but|so|then) )?(?:the|an?|his|her|its|their) \S+$"
    r"|\b(?:but|so|because|when|until|while|that) (?:the|an?|his|her|its|their) \S+$"
    r"|(?:^|[.!?] )(?:when|if|after|although|because|while|once|as) (?:[^\s,.]+ ){0,7}[^\s,.]+$"
    r"|[。！？，][^。！？，]{1,4}$"
)
